//! What CPUID says, and the model that comes closest to it.

use raw_cpuid::{CacheType, CpuId};
use serde::{Deserialize, Serialize};
use stallscope_sim::Cpu;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Processor {
    pub brand: String,
    pub vendor: String,
    pub family: u32,
    pub model: u32,
    pub virtualised: bool,
    pub l1d_kib: Option<u64>,
    pub l2_kib: Option<u64>,
}

impl Processor {
    pub fn detect() -> Self {
        let cpuid = CpuId::new();
        let features = cpuid.get_feature_info();
        let data_cache_kib = |level: u8| {
            let cache = cpuid
                .get_cache_parameters()?
                .find(|at| at.level() == level && at.cache_type() != CacheType::Instruction)?;
            Some((cache.associativity() * cache.coherency_line_size() * cache.sets() / 1024) as u64)
        };
        Self {
            brand: cpuid
                .get_processor_brand_string()
                .map_or("unknown processor".into(), |brand| brand.as_str().trim().into()),
            vendor: cpuid.get_vendor_info().map_or(String::new(), |vendor| vendor.as_str().into()),
            family: features.as_ref().map_or(0, |it| it.family_id().into()),
            model: features.as_ref().map_or(0, |it| it.model_id().into()),
            virtualised: features.is_some_and(|it| it.has_hypervisor()),
            l1d_kib: data_cache_kib(1),
            l2_kib: data_cache_kib(2),
        }
    }

    /// Whether `cpu` describes this very core.
    pub fn is(&self, cpu: &Cpu) -> bool {
        cpu.identities.iter().any(|it| {
            (&it.vendor, it.family) == (&self.vendor, self.family)
                && it.models.iter().any(|&[low, high]| (low..=high).contains(&self.model))
        })
    }

    /// Its own model, or else the closest by vendor, family and L1 size, which tells Intel's generations apart.
    pub fn nearest_model(&self) -> Cpu {
        let distance = |cpu: &Cpu| {
            let kinship =
                cpu.identities.iter().map(|it| (it.vendor != self.vendor, it.family.abs_diff(self.family))).min();
            (!self.is(cpu), kinship, self.l1d_kib.map(|kib| kib.abs_diff(cpu.l1d.kib)))
        };
        Cpu::built_in().min_by_key(distance).expect("there are built-in models")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nearest(vendor: &str, family: u32, model: u32, l1d_kib: u64) -> (String, bool) {
        let processor = Processor {
            brand: String::new(),
            vendor: vendor.into(),
            family,
            model,
            virtualised: false,
            l1d_kib: Some(l1d_kib),
            l2_kib: None,
        };
        let cpu = processor.nearest_model();
        (cpu.name.clone(), processor.is(&cpu))
    }

    #[test]
    fn a_known_processor_gets_its_own_model() {
        assert_eq!(nearest("AuthenticAMD", 25, 1, 32), ("zen3".into(), true));
        assert_eq!(nearest("AuthenticAMD", 25, 17, 32), ("zen4".into(), true));
        assert_eq!(nearest("GenuineIntel", 6, 143, 32), ("sapphirerapids".into(), true));
    }

    #[test]
    fn any_other_gets_the_nearest() {
        assert_eq!(nearest("AuthenticAMD", 23, 49, 32), ("zen3".into(), false));
        assert_eq!(nearest("AuthenticAMD", 27, 0, 48), ("zen5".into(), false));
        assert_eq!(nearest("GenuineIntel", 6, 63, 32), ("skylake".into(), false));
        assert_eq!(nearest("GenuineIntel", 6, 151, 48), ("sapphirerapids".into(), false));
    }
}
