"""How strong an unmeasured trait would have to be to overturn an estimate."""
