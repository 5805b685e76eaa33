//! The one rule of docs/architecture.md that neither the crates' dependencies nor clippy.toml can hold.

use crate::support::{product_sources, repository};

#[test]
fn only_the_host_crate_knows_which_system_it_is_built_for() {
    let host = repository().join("gates/host");
    let signs = [
        "cfg(unix)",
        "cfg(windows)",
        "cfg!(",
        "target_os",
        "std::os::",
    ];

    for path in product_sources() {
        if path.starts_with(&host) {
            continue;
        }

        let source = std::fs::read_to_string(&path).unwrap();
        let found = signs.iter().find(|sign| source.contains(**sign));
        assert_eq!(found, None, "{}", path.display());
    }
}
