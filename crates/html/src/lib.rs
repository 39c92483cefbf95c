//! The offline HTML reports.
