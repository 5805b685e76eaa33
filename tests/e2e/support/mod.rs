//! What all tests share. Start with [`Project`]: a test makes one, runs the binary in it, and
//! checks the [`Outcome`]. Its steps call the program in tests/helper.

#[cfg(unix)]
pub mod c_project;
mod dice;
mod git;
mod held;
#[cfg(unix)]
mod lab;
mod outcome;
mod paths;
mod project;
mod search_path;
pub mod server;
mod sources;
pub mod system;
#[cfg(unix)]
pub mod terminal;

pub use self::dice::Dice;
pub use self::held::Held;
#[cfg(unix)]
pub use self::lab::Lab;
pub use self::outcome::{Outcome, REMEMBERED, Running, finish, number_from_env, wait_until};
pub use self::paths::{helper, provided, repository, xtask};
pub use self::project::{Project, gate_of};
pub use self::search_path::{first_on_path, on_path, path_with, path_without};
pub use self::sources::{product_crates, product_sources};
