//! One aggregation of samples, and the exports made from it.
