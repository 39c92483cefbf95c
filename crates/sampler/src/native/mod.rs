//! Joins native stacks to Python stacks.
