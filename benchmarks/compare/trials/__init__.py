"""Bad copies, none of which may pass, and faithful ones, none of which may be condemned."""
