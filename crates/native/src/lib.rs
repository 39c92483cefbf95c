//! Unwinds saved native stacks and names their frames.
