"""The paper's method: BVI, the sparse forward, and what stands in for the outer tokens."""
