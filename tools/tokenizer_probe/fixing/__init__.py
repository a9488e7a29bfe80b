"""What helps a fixer: leads, a regression test, one op alone, the maps, the normalizers and a trace."""
