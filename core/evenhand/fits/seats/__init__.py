"""An election, called from the joint draws of its areas."""
