"""Blocks of audio, and what a network is given for each."""
