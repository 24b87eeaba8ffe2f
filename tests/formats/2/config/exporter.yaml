traces: true
prices:
  gpt-4o: {input: 5, output: 50, cache_read: 0}
