//! Whether each symbol that a binary needs is there once its process has loaded all libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use gates_host::binary::{Binary, BinaryFormat, BinaryKind, NeededSymbol, Symbols};
use tracing::debug;

use crate::loading::{LoadError, Process};
use crate::package::Package;
use crate::system::{self, Runtime};

/// Python has these, as does nearly every program that opens a library.
const LIBRARIES_OF_A_HOST: [&str; 2] = ["libc.so.6", "libm.so.6"];
/// How the symbols start that an interpreter gives its modules.
const SYMBOLS_OF_A_HOST: [&str; 4] = ["Py", "_Py", "napi_", "node_api_"];

/// Finds the symbols that the processes of one package lack.
pub(crate) struct SymbolCheck<'a> {
    package: &'a Package,
    /// This machine's copies of the system's libraries, by name and processor.
    own_copies: BTreeMap<(String, u32), Option<Rc<Runtime>>>,
}

/// What a process gets from outside the package.
#[derive(Default)]
struct Outside {
    libraries: Vec<Rc<Runtime>>,
    /// Any symbol that starts with one of these may be there. An empty one stands for a library of
    /// which nothing is known.
    prefixes: Vec<&'static str>,
}

impl Outside {
    fn may_define(&self, symbol: &NeededSymbol) -> bool {
        self.prefixes
            .iter()
            .any(|prefix| symbol.name.starts_with(prefix))
            || self
                .libraries
                .iter()
                .any(|library| library.symbols.defines(symbol))
    }
}

impl<'a> SymbolCheck<'a> {
    pub fn new(package: &'a Package) -> Self {
        SymbolCheck {
            package,
            own_copies: BTreeMap::new(),
        }
    }

    /// The errors of the process that starts with the binary at `root`, each after its binary.
    pub fn errors(
        &mut self,
        root: &'a str,
        binary: &Binary,
        process: &Process<'a>,
    ) -> Vec<(&'a str, LoadError)> {
        let loaded: BTreeSet<&str> = process.values().flatten().copied().chain([root]).collect();
        let outside = match binary.format {
            BinaryFormat::Elf => self.outside(root, binary, process, loaded.len()),
            BinaryFormat::Pe => Outside::default(),
        };

        let mut errors = Vec::new();
        for &path in &loaded {
            for symbol in &self.symbols_of(path).needed {
                // A symbol that was linked from outside is covered by the check of its version.
                let library = match symbol.library.as_deref().map(|name| process.get(name)) {
                    Some(Some(Some(library))) => Some(*library),
                    Some(_) => continue,
                    None => None,
                };

                let is_there = match library {
                    Some(library) if self.symbols_of(library).defines(symbol) => true,
                    Some(_) if binary.format == BinaryFormat::Pe => false,
                    Some(_) => self.is_in_any(&loaded, symbol),
                    None => {
                        self.is_in_any(&loaded, symbol)
                            || outside.may_define(symbol)
                            || self.may_be_loaded_earlier(binary, symbol)
                    }
                };

                if !is_there {
                    let error = LoadError::LacksSymbol {
                        name: symbol.name.clone(),
                        library: library.map(str::to_owned),
                    };
                    errors.push((path, error));
                }
            }
        }
        errors
    }

    fn symbols_of(&self, path: &str) -> &'a Symbols {
        &self.package.files[path].symbols
    }

    fn is_in_any(&self, paths: &BTreeSet<&str>, symbol: &NeededSymbol) -> bool {
        paths
            .iter()
            .any(|path| self.symbols_of(path).defines(symbol))
    }

    /// A library is opened by a process that runs already, and that may have any other binary of
    /// the package.
    fn may_be_loaded_earlier(&self, root: &Binary, symbol: &NeededSymbol) -> bool {
        let mut files = self.package.files.values();
        root.kind == BinaryKind::Library && files.any(|file| file.symbols.defines(symbol))
    }

    fn outside(
        &mut self,
        root: &str,
        binary: &Binary,
        process: &Process,
        loaded: usize,
    ) -> Outside {
        let mut outside = Outside::default();
        let mut names: Vec<String> = process
            .iter()
            .filter(|(_, path)| path.is_none())
            .map(|(name, _)| (*name).to_owned())
            .collect();

        if binary.kind == BinaryKind::Library {
            names.extend(LIBRARIES_OF_A_HOST.map(str::to_owned));
            outside.prefixes.extend(SYMBOLS_OF_A_HOST);

            if loaded == 1 && self.is_plugin_of_a_stranger(root, binary) {
                debug!("{root} seems to be a plugin, whose host may have any symbol");
                outside.prefixes.push("");
            }
        }

        let mut seen = BTreeSet::new();
        while let Some(name) = names.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }

            if let Some(prefixes) = system::symbol_prefixes(&name) {
                outside.prefixes.extend(prefixes);
            } else if let Some(library) = self.own_copy(&name, binary.machine) {
                names.extend_from_slice(&library.needs);
                outside.libraries.push(library);
            } else {
                debug!("{root} loads {name}, which may have any symbol");
                outside.prefixes.push("");
            }
        }
        outside
    }

    /// Nothing can link to it, and neither Python nor a program of the package would open it.
    fn is_plugin_of_a_stranger(&self, path: &str, binary: &Binary) -> bool {
        let mut binaries = self.package.binaries();

        binary.soname.is_none()
            && self.package.wheel.is_none()
            && !self.symbols_of(path).is_python_module
            && binaries.all(|(_, other)| other.kind != BinaryKind::Program)
    }

    fn own_copy(&mut self, name: &str, machine: u32) -> Option<Rc<Runtime>> {
        self.own_copies
            .entry((name.to_owned(), machine))
            .or_insert_with(|| system::own_runtime(name, machine).map(Rc::new))
            .clone()
    }
}
