from threadpoolctl import ThreadpoolController

from evenhand import threads


def test_overlapping_fits_leave_blas_as_they_found_it():
    threads._controller.cache_clear()
    blas = ThreadpoolController().select(user_api="blas")

    def counts():
        return {library["num_threads"] for library in blas.info()}

    with blas.limit(limits=2):
        first = threads.one_blas_thread()
        second = threads.one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}
