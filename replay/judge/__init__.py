"""From a run and its baseline to a verdict. `table.py` is the one place that gives one."""
