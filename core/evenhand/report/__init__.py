"""One self-contained HTML page for a fit, a comparison or a simulation."""
