//! No files import each other in a circle, a parent and its children aside.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gates_host::files;
use syn::visit::{self, Visit};

use crate::support::{product_crates, product_sources};

/// From the crate's root.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` makes a name stand for.
    imports: BTreeMap<String, Vec<String>>,
    /// Every path in it, as written.
    paths: Vec<Vec<String>>,
}

impl Module {
    fn add_use(&mut self, mut path: Vec<String>, tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.add_use(path, &next.tree);
            }
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree);
                }
                return;
            }
            syn::UseTree::Glob(_) => return self.paths.push(path),
            syn::UseTree::Name(used) => (&used.ident, None),
            syn::UseTree::Rename(used) => (&used.ident, Some(used.rename.to_string())),
        };

        if name != "self" {
            path.push(name.to_string());
        }

        self.imports.insert(
            alias.unwrap_or_else(|| path.last().unwrap().clone()),
            path.clone(),
        );
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    /// Unit tests may use anything, and `pub(in ...)` imports nothing.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
    fn visit_vis_restricted(&mut self, _: &syn::VisRestricted) {}
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    /// `file` is relative to `src`.
    fn add(&mut self, file: &str, source: &str) {
        let names = file
            .trim_end_matches(".rs")
            .split('/')
            .filter(|name| !["mod", "lib"].contains(name));
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(source).unwrap());
        self.0.insert(names.map(str::to_owned).collect(), module);
    }

    /// The file that defines what a path names, through any re-exports. `None` for another crate's item.
    fn resolve(&self, from: &ModulePath, path: &[String]) -> Option<ModulePath> {
        let Some((first, rest)) = path.split_first() else {
            return Some(from.clone());
        };

        let child = [&from[..], std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.resolve_inside(&Vec::new(), rest),
            "super" => self.resolve_inside(&from[..from.len() - 1].to_vec(), rest),
            "self" => self.resolve_inside(from, rest),
            _ if self.0.contains_key(&child) => self.resolve_inside(&child, rest),
            _ => {
                let imported = self.0[from]
                    .imports
                    .get(first)
                    .filter(|imported| imported[0] != *first)?;
                self.resolve(from, &[imported, rest].concat())
            }
        }
    }

    fn resolve_inside(&self, module: &ModulePath, path: &[String]) -> Option<ModulePath> {
        self.resolve(module, path).or_else(|| Some(module.clone()))
    }

    fn imports_of(&self, module: &ModulePath) -> BTreeSet<ModulePath> {
        let used = self.0[module]
            .paths
            .iter()
            .filter_map(|path| self.resolve(module, path));
        used.filter(|other| !other.starts_with(module) && !module.starts_with(other))
            .collect()
    }

    /// The shortest circle through each file that is part of one.
    fn circles(&self) -> Vec<String> {
        let imports: BTreeMap<_, _> = self
            .0
            .keys()
            .map(|module| (module, self.imports_of(module)))
            .collect();
        let mut circles = Vec::new();
        for start in self.0.keys() {
            let mut ways = std::collections::VecDeque::from([(start, start.join("/"))]);
            let mut seen = BTreeSet::new();
            while let Some((module, way)) = ways.pop_front() {
                if imports[module].contains(start) {
                    circles.push(way);
                    break;
                }
                for next in imports[module].iter().filter(|next| seen.insert(*next)) {
                    ways.push_back((next, format!("{way} -> {}", next.join("/"))));
                }
            }
        }
        circles
    }
}

/// The files of a crate as they are compiled for one system: `sys` is the folder of that name.
fn read_crate(folder: &Path, system: &str) -> Crate {
    let top = folder.join("src");
    let mut sources = Crate::default();

    for path in product_sources()
        .iter()
        .filter(|path| path.starts_with(&top))
    {
        let file = files::shown(path, &top).replace(&format!("{system}/"), "sys/");
        let left_out = ["tests.rs", "testing.rs", "unix/", "windows/"];
        if !left_out.iter().any(|part| file.contains(part)) {
            sources.add(&file, &std::fs::read_to_string(path).unwrap());
        }
    }
    sources
}

#[test]
fn the_product_has_no_circle() {
    for folder in product_crates() {
        for system in ["unix", "windows"] {
            let sources = read_crate(&folder, system);
            assert!(sources.0.len() > 1);

            let circles = sources.circles();
            assert!(
                circles.is_empty(),
                "{}:\n{}",
                folder.display(),
                circles.join("\n")
            );
        }
    }
}

#[test]
fn a_circle_is_found_through_a_re_export_and_an_inline_path() {
    let mut sources = Crate::default();
    sources.add("lib.rs", "mod run;");
    sources.add("run/mod.rs", "mod a; mod b; pub use b::B;");
    sources.add("run/a.rs", "use super::B;");
    sources.add("run/b.rs", "pub struct B(super::Parent);");
    assert_eq!(sources.circles(), [""; 0]);

    sources.add("run/b.rs", "pub struct B(crate::run::a::A);");
    assert_eq!(sources.circles(), ["run/a -> run/b", "run/b -> run/a"]);
}
