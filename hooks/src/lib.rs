//! What git and pre-commit users know. Internal to `xtask`; the supported API is `xtask::main()`.
#![doc(hidden)]
