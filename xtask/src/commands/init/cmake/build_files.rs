//! What a project's CMake files say of the tools and options that a build needs. They are read and
//! not run, so each answer is a guess. All that can wait for a configured build is left to
//! gates.cmake.

use std::collections::BTreeSet;

use tracing::debug;

use super::syntax::{self, Call};
use super::version::Version;
use crate::commands::init::cuda::Toolkit;
use crate::commands::init::options::{Feature, is_plain_option};
use crate::commands::init::scan::{Scan, is_in_unshipped_folder, is_named_like_a_test};

/// The name of CMake's file in each folder.
pub(crate) const LISTS: &str = "CMakeLists.txt";

const ARCHS_VARIABLE: &str = "CMAKE_CUDA_ARCHITECTURES";

const PYTHON_MODULE_COMMANDS: [&str; 4] = [
    "nanobind_add_module",
    "pybind11_add_module",
    "python_add_library",
    "python3_add_library",
];

/// The calls in all the project's own CMake files, whether or not the top one leads to them.
#[derive(Default)]
pub(crate) struct BuildFiles {
    top: Vec<Call>,
    /// In the other files of what the project ships.
    inner: Vec<Call>,
    /// In those of its tests, examples and the like.
    beside: Vec<Call>,
}

impl BuildFiles {
    pub(crate) fn read(scan: &Scan) -> BuildFiles {
        let top = scan.build_file(LISTS);
        let mut names = scan.ending_in(&["/CMakeLists.txt", ".cmake"]);
        names.retain(|name| !is_generated(name) && *name != top);
        debug!("reading {top} and {} other CMake files", names.len());

        let mut files = BuildFiles {
            top: calls_in(scan, &top),
            ..BuildFiles::default()
        };
        for name in names {
            if is_in_unshipped_folder(name) {
                files.beside.extend(calls_in(scan, name));
            } else {
                files.inner.extend(calls_in(scan, name));
            }
        }
        files
    }

    pub(super) fn fetches_content(&self) -> bool {
        let fetchers = ["fetchcontent_declare", "cpmaddpackage"];
        self.calls()
            .any(|call| fetchers.contains(&call.name.as_str()))
    }

    pub(super) fn minimum_version(&self) -> Option<Version> {
        let call = self.named("cmake_minimum_required").next()?;
        Version::parse(call.arguments.get(1)?)
    }

    /// `None` for a project without CUDA. An example for CUDA does not make it one with.
    pub(crate) fn toolkit(&self) -> Option<Toolkit> {
        let has_only_headers = !self.top.iter().chain(&self.inner).any(compiles_something);
        let mut calls = Vec::from_iter(self.top.iter().chain(&self.inner));
        if has_only_headers {
            calls.extend(&self.beside);
        }
        if !calls.into_iter().any(asks_for_cuda) {
            return None;
        }

        let mut toolkit = Toolkit::for_words(self.calls().flat_map(words_that_may_link));
        toolkit.is_optional = !self.top.iter().any(insists_on_cuda);
        toolkit.fixed_archs = self.fixed_archs();
        Some(toolkit)
    }

    /// Whether CUDA is enabled as a language anywhere, under whatever condition.
    pub(crate) fn may_compile_cuda(&self) -> bool {
        self.calls().any(enables_cuda)
    }

    /// Those that it sets whatever the toolkit is.
    fn fixed_archs(&self) -> Vec<String> {
        let is_about_archs =
            |word: &String| ["NOT", "DEFINED", ARCHS_VARIABLE].contains(&word.as_str());

        let mut archs = Vec::new();
        for call in self
            .top
            .iter()
            .filter(|call| call.conditions.iter().all(is_about_archs))
        {
            let from_name = call
                .arguments
                .iter()
                .skip_while(|word| !word.ends_with("CUDA_ARCHITECTURES"));
            let values = from_name.skip(1).flat_map(|word| word.split(';'));
            let numbers = values.take_while(|word| word.starts_with(|c: char| c.is_ascii_digit()));
            archs.extend(numbers.map(str::to_owned));
        }
        archs
    }

    pub(super) fn has_tests(&self) -> bool {
        self.calls().any(enables_testing) && self.calls().any(adds_tests)
    }

    pub(super) fn has_label_gpu(&self) -> bool {
        let has_gpu = |call: &Call| {
            call.rest()
                .any(|word| word.split(';').any(|it| it == "gpu"))
        };
        self.calls().any(|call| call.has("LABELS") && has_gpu(call))
    }

    /// The options that switch a feature on: by their names, or since they alone guard a call that it
    /// needs. Those that are on by default are listed too, since a preset may turn them off.
    pub(crate) fn options_for(&self, feature: Feature) -> BTreeSet<&str> {
        let declared = BTreeSet::from_iter(self.options().map(Call::first));
        let variables = BTreeSet::from_iter(self.named("set").map(Call::first));

        // A project may also test for an option that it never declares.
        let tested = self
            .top
            .iter()
            .flat_map(|call| &call.conditions)
            .map(String::as_str);
        let undeclared = tested.filter(|word| word.contains('_') && !variables.contains(word));
        let mut names = BTreeSet::from_iter(undeclared.chain(declared.iter().copied()));
        names.retain(|name| Feature::of_option(name) == Some(feature));

        for call in self.top.iter().filter(|call| is_needed_for(feature, call)) {
            if !call
                .conditions
                .iter()
                .any(|word| word == "NOT" || word == "OR")
            {
                let guards = call.conditions.iter().map(String::as_str);
                names
                    .extend(guards.filter(|word| declared.contains(word) && is_plain_option(word)));
            }
        }

        if feature == Feature::Tests && self.calls().any(includes_ctest) {
            names.insert("BUILD_TESTING");
        }
        names
    }

    pub(super) fn is_on_by_default(&self, option: &str) -> bool {
        let mut declarations = self.options().filter(|call| call.first() == option);
        declarations.any(|call| {
            ["ON", "TRUE", "YES", "1"]
                .iter()
                .any(|value| call.has(value))
        })
    }

    /// The name of the first extension module for Python.
    pub(crate) fn python_module(&self) -> Option<&str> {
        self.calls()
            .find(|call| PYTHON_MODULE_COMMANDS.contains(&call.name.as_str()))
            .map(Call::first)
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.top.iter().chain(&self.inner).chain(&self.beside)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Call> {
        self.calls().filter(move |call| call.name == name)
    }

    /// The calls that declare an option, whose name is their first argument.
    fn options(&self) -> impl Iterator<Item = &Call> {
        self.calls().filter(|call| {
            let is_cache_entry = call.name == "set" && call.has("BOOL") && !call.has("FORCE");
            call.name.ends_with("option") || is_cache_entry
        })
    }
}

fn calls_in(scan: &Scan, name: &str) -> Vec<Call> {
    match scan.read(name) {
        Some(text) => syntax::parse(&text),
        None => Vec::new(),
    }
}

/// Whether `init` or a build wrote this CMake file.
fn is_generated(name: &str) -> bool {
    name.starts_with(".config/") || name.ends_with("cmake_install.cmake")
}

/// In a link, CMake takes a bare `cuda` for the driver's library.
fn words_that_may_link(call: &Call) -> impl Iterator<Item = &str> {
    let is_link = call.name.ends_with("link_libraries");
    let words = call
        .arguments
        .iter()
        .flat_map(|word| word.split([' ', ';']));
    words.map(move |word| {
        if is_link && word == "cuda" {
            "-lcuda"
        } else {
            word
        }
    })
}

fn is_needed_for(feature: Feature, call: &Call) -> bool {
    match feature {
        Feature::Tests => {
            enables_testing(call)
                || (call.name == "add_subdirectory" && ["test", "tests"].contains(&call.first()))
        }
        Feature::Cuda => asks_for_cuda(call),
        Feature::Install => false,
    }
}

fn compiles_something(call: &Call) -> bool {
    let is_target = ["add_executable", "add_library"].contains(&call.name.as_str());
    is_target && !call.has("INTERFACE") && !call.has("ALIAS") && !is_named_like_a_test(call.first())
}

fn enables_cuda(call: &Call) -> bool {
    ["project", "enable_language"].contains(&call.name.as_str()) && call.has("CUDA")
}

fn asks_for_cuda(call: &Call) -> bool {
    enables_cuda(call)
        || (call.name == "find_package" && ["CUDA", "CUDAToolkit"].contains(&call.first()))
}

fn insists_on_cuda(call: &Call) -> bool {
    call.conditions.is_empty()
        && asks_for_cuda(call)
        && (enables_cuda(call) || call.has("REQUIRED"))
}

fn includes_ctest(call: &Call) -> bool {
    call.name == "include" && call.has("CTest")
}

fn enables_testing(call: &Call) -> bool {
    call.name == "enable_testing" || includes_ctest(call)
}

fn adds_tests(call: &Call) -> bool {
    call.name == "add_test"
        || call.name == "gtest_add_tests"
        || call.name.ends_with("_discover_tests")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(text: &str) -> BuildFiles {
        BuildFiles {
            top: syntax::parse(text),
            ..BuildFiles::default()
        }
    }

    #[test]
    fn only_architectures_for_every_toolkit_count_as_fixed() {
        for (text, expected) in [
            (
                "set(CMAKE_CUDA_ARCHITECTURES \"70;80-real\" CACHE STRING x)",
                "70 80-real",
            ),
            (
                "set_target_properties(a PROPERTIES CUDA_ARCHITECTURES 61)",
                "61",
            ),
            (
                "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 70 80)",
                "70 80",
            ),
            (
                "if(V VERSION_LESS 12)\nset(CMAKE_CUDA_ARCHITECTURES 60)",
                "",
            ),
            ("set(CMAKE_CUDA_ARCHITECTURES native)", ""),
        ] {
            assert_eq!(files(text).fixed_archs().join(" "), expected, "{text}");
        }
    }

    #[test]
    fn cuda_is_optional_unless_the_top_file_insists_on_it() {
        let is_optional = |text| files(text).toolkit().map(|toolkit| toolkit.is_optional);

        assert_eq!(is_optional("project(a CUDA)"), Some(false));
        assert_eq!(is_optional("find_package(CUDAToolkit)"), Some(true));
        assert_eq!(is_optional("if(GPU)\nenable_language(CUDA)"), Some(true));
        assert_eq!(is_optional("project(cuda CXX) # CUDA"), None);
    }

    #[test]
    fn an_option_is_known_by_its_name_or_by_what_it_guards() {
        let files = files(
            "option(A_BUILD_TESTS x OFF)\noption(A_FUZZ_TESTS x OFF)\noption(CHECKS x)\n\
             option(FAST x)\noption(HIP x)\nset(MY_TESTS a b)\n\
             if(CHECKS)\nenable_testing()\nendif()\n\
             if(ENABLE_TESTS AND MY_TESTS)\nadd_test(a a)\nendif()\n\
             if(FAST)\nenable_language(CUDA)\nendif()\n\
             if(FAST OR HIP)\nfind_package(CUDAToolkit)\nendif()",
        );

        let options = |feature| Vec::from_iter(files.options_for(feature)).join(" ");
        assert_eq!(options(Feature::Tests), "A_BUILD_TESTS CHECKS ENABLE_TESTS");
        assert_eq!(options(Feature::Cuda), "FAST");
    }
}
