"""Turns checked ops into what the templates lay out."""
