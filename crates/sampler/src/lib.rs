//! Samples live processes on one clock.
