//! What `run` and `attach` share.
