"""Triggers: the interface, the built-in ones, and the misfire rules that every kind of task shares."""
