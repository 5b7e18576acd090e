/// Logs through `log`, `defmt` or nothing, by feature. Every placeholder must be `{:?}`.
macro_rules! debug {
    ($format:literal $(, $argument:expr)* $(,)?) => {{
        #[cfg(feature = "log")]
        log::debug!($format $(, $argument)*);
        #[cfg(feature = "defmt")]
        defmt::debug!($format $(, defmt::Debug2Format(&$argument))*);
        $(let _ = &$argument;)*
    }};
}
