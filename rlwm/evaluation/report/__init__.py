"""Reports that compare methods: from runs and score files to tables, figures and a page."""
