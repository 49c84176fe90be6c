"""Everything that imports Ray: actors, sweeps and job submission."""
