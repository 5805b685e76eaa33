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
const SYMBOLS_OF_A_HOST: [&str; 5] = ["Py", "_Py", "PY_", "napi_", "node_api_"];
/// Only a Python that was built with `--with-fpectl` has these, and 3.7 removed that option.
const SYMBOLS_OF_FPECTL: &str = "PyFPE_";

/// Finds the symbols that the processes of one package lack.
pub(crate) struct SymbolCheck<'a> {
    package: &'a Package,
    /// This machine's copies of the system's libraries, by name and processor.
    installed_copies: BTreeMap<(String, u32), Option<Rc<Runtime>>>,
    /// The libraries that the package's programs load from outside. Programs are started first.
    loaded_by_programs: BTreeSet<&'a str>,
}

/// What a process gets from outside the package.
#[derive(Default)]
struct Outside {
    libraries: Vec<Rc<Runtime>>,
    /// Any symbol that starts with one of these may be there.
    host_prefixes: &'static [&'static str],
    /// The prefixes of the interfaces of libraries that this machine need not have.
    interfaces: Vec<&'static str>,
    /// Nothing is known of some library, or of the host.
    may_have_any_symbol: bool,
}

impl Outside {
    fn may_define(&self, symbol: &NeededSymbol) -> bool {
        let name = &symbol.name;

        self.may_have_any_symbol
            || self.is_of_host(name)
            || self.interfaces.iter().any(|it| is_of_interface(name, it))
            || self.defines(symbol)
    }

    fn is_of_host(&self, name: &str) -> bool {
        let mut prefixes = self.host_prefixes.iter();
        prefixes.any(|prefix| name.starts_with(prefix)) && !name.starts_with(SYMBOLS_OF_FPECTL)
    }

    fn defines(&self, symbol: &NeededSymbol) -> bool {
        let mut libraries = self.libraries.iter();
        libraries.any(|library| library.symbols.defines(symbol))
    }
}

/// A capital follows the prefix, so `cu` covers `cuInit`, and neither `cudaMalloc` nor `current`.
fn is_of_interface(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix)
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

impl<'a> SymbolCheck<'a> {
    pub fn new(package: &'a Package) -> Self {
        SymbolCheck {
            package,
            installed_copies: BTreeMap::new(),
            loaded_by_programs: BTreeSet::new(),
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

        let may_borrow = self.may_find_others_loaded(root, binary);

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
                    Some(_) => self.is_in_any(&loaded, symbol) || outside.defines(symbol),
                    None => {
                        self.is_in_any(&loaded, symbol)
                            || outside.may_define(symbol)
                            || (may_borrow && self.is_in_package(symbol))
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

    fn is_in_package(&self, symbol: &NeededSymbol) -> bool {
        let mut files = self.package.files.values();
        files.any(|file| file.symbols.defines(symbol))
    }

    /// A library is opened by a process that runs already, and that may have any other binary of
    /// the package. Python keeps each module's symbols to itself, unless some code asks otherwise.
    fn may_find_others_loaded(&self, root: &str, binary: &Binary) -> bool {
        let package = self.package;

        match &package.wheel {
            Some(wheel) if package.is_imported(root) => {
                wheel.shares_symbols
                    || package.files.iter().any(|(path, file)| {
                        path != root && package.is_imported(path) && file.opens_libraries()
                    })
            }
            _ => binary.kind == BinaryKind::Library,
        }
    }

    fn outside(
        &mut self,
        root: &str,
        binary: &Binary,
        process: &Process<'a>,
        loaded: usize,
    ) -> Outside {
        let mut outside = Outside::default();
        let mut names: Vec<&str> = process
            .iter()
            .filter(|(_, path)| path.is_none())
            .map(|(name, _)| *name)
            .collect();

        if binary.kind == BinaryKind::Program {
            self.loaded_by_programs.extend(&names);
        } else {
            names.extend(LIBRARIES_OF_A_HOST);
            outside.host_prefixes = &SYMBOLS_OF_A_HOST;

            let is_plugin = self.package.files[root].is_plugin();
            if is_plugin {
                names.extend(&self.loaded_by_programs);
            }

            // Node also gives its addons the symbols of V8, libuv, OpenSSL and more.
            if root.ends_with(".node") || (is_plugin && loaded == 1 && !self.has_host()) {
                debug!("{root} seems to be a plugin, whose host may have any symbol");
                outside.may_have_any_symbol = true;
            }
        }

        let mut names: Vec<String> = names.into_iter().map(str::to_owned).collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = names.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }

            if let Some(prefixes) = system::symbol_prefixes(&name) {
                outside.interfaces.extend(prefixes);
            } else if let Some(library) = self.installed_copy(&name, binary.machine) {
                names.extend_from_slice(&library.needs);
                outside.libraries.push(library);
            } else {
                debug!("{root} loads {name}, which may have any symbol");
                outside.may_have_any_symbol = true;
            }
        }
        outside
    }

    /// Whether Python, or a program of the package, is there to open its plugins.
    fn has_host(&self) -> bool {
        let mut binaries = self.package.binaries();

        self.package.wheel.is_some()
            || binaries.any(|(_, binary)| binary.kind == BinaryKind::Program)
    }

    fn installed_copy(&mut self, name: &str, machine: u32) -> Option<Rc<Runtime>> {
        self.installed_copies
            .entry((name.to_owned(), machine))
            .or_insert_with(|| system::installed_runtime(name, machine).map(Rc::new))
            .clone()
    }
}
