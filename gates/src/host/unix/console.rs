//! A terminal has no code page.

pub fn use_utf8() {}

pub fn restore() {}
