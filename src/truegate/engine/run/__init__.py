"""Carrying out a plan's trials, here or on workers."""
