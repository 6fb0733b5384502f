//! The manual's code, as doctests.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));

#[cfg(test)]
mod tests {
    use std::time::Duration;

    #[test]
    fn limits_page_has_the_defaults() {
        let seconds = |time: Duration| format!("{} s", time.as_secs());
        let bytes = |size: usize| match size % (1 << 20) {
            0 => format!("{} MiB", size >> 20),
            _ => format!("{} KiB", size >> 10),
        };
        let (each, http) = (anser::Limits::default(), anser_http::Limits::default());
        let defaults = [
            ("stall_timeout", seconds(each.stall_timeout)),
            ("input_max", bytes(each.input_max)),
            ("output_max", bytes(each.output_max)),
            ("head_max", bytes(http.head_max)),
            ("fields_max", http.fields_max.to_string()),
            ("body_max", bytes(http.body_max)),
            ("head_timeout", seconds(http.head_timeout)),
            ("body_timeout", seconds(http.body_timeout)),
            ("streams_max", http.streams_max.to_string()),
        ];
        for (name, default) in defaults {
            let mut rows = include_str!("../../limits.md").lines();
            let row = rows.find(|row| row.starts_with(&format!("| `{name}`")));
            assert_eq!(row.and_then(|row| row.split(" | ").nth(1)), Some(&*default), "{name}");
        }
    }
}
