"""cuTile and its compiler."""
