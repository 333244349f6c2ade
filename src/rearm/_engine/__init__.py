"""The scheduler itself. docs/architecture.md shows how the parts fit."""
