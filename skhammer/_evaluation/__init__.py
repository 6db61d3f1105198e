"""Certify what was made elsewhere: a finished model, its predictions, or its losses."""
