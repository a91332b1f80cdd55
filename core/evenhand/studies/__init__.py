"""Studies that run many methods: side by side on one sample, or on samples drawn from a known population."""
