"""Speed, memory and quality of oddsmith beside its peers. Run `python -m benchmarks --help`."""
