//! Symbol names as their authors wrote them.

use cpp_demangle::DemangleOptions;

/// Without parameters, return type, hash, version, or the suffix of a compiler's clone.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let name = format!("{rust:#}");
        // A C++ name without parameters is also a valid Rust one, and reads the same.
        return name.split(".llvm.").next().unwrap_or(&name).to_owned();
    }
    let clone = [".constprop", ".isra", ".part", ".cold", ".lto_priv", ".llvm", ".localalias"]
        .iter()
        .filter_map(|suffix| symbol.find(suffix))
        .min();
    let symbol = &symbol[..clone.unwrap_or(symbol.len())];
    let cpp = || {
        cpp_demangle::Symbol::new(symbol)
            .ok()?
            .demangle_with_options(&DemangleOptions::new().no_params().no_return_type())
            .ok()
    };
    symbol.starts_with("_Z").then(cpp).flatten().unwrap_or_else(|| symbol.to_owned())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn each_language_reads_as_its_source_does() {
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("walk.constprop.0.isra.0"), "walk");
        assert_eq!(demangle("memcpy@@GLIBC_2.14"), "memcpy");
        assert_eq!(demangle("_ZN4grid4stepEPKii.cold"), "grid::step");
        assert_eq!(demangle("_Z3maxIiET_S0_S0_"), "max<int>");
        assert_eq!(demangle("_ZN4grid4step17h0123456789abcdefE"), "grid::step");
    }
}
