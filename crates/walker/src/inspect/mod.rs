//! Reads Python objects: thread names, locals, locks and tasks.
