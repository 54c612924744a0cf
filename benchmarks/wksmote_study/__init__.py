"""The WKSMOTE paper's study, run again. See docs/wksmote.md."""
