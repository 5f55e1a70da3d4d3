"""Tile IR: `decoder` reads its bytecode, and `launch` runs that."""
