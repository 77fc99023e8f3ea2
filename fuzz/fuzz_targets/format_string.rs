//! A format string, the types of its values and their bytes, with a zero byte after the first and
//! the types' length after that.
#![no_main]

use ringtape_format::{
    catalog::{Catalog, MAX_ENTRY, SiteKind, SiteSource},
    level::Level,
    print::MAX_MESSAGE,
    render,
    template::Template,
};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = data.splitn(2, |&byte| byte == 0);
    let Ok(format) = str::from_utf8(parts.next().unwrap_or_default()) else { return };
    let Ok(template) = Template::parse(format) else { return };
    assert_eq!(Template::parse(&template.to_string()), Ok(template));

    let Some((&len, rest)) = parts.next().and_then(<[u8]>::split_first) else { return };
    let Some((types, payload)) = rest.split_at_checked(len.into()) else { return };
    let mut catalog = Catalog::default();
    let _ = catalog.extend(&site_entry(format, types));
    let Some(site) = catalog.site(1) else { return };
    let mut message = Vec::new();
    if render::message(site, payload, &|_, _| {}, &mut message).is_ok() {
        assert!(message.len() <= MAX_MESSAGE + MAX_ENTRY);
        str::from_utf8(&message).expect("a message is UTF-8");
    }
});

/// A site with three values, whose types are whatever `types` says.
fn site_entry(format: &str, types: &[u8]) -> Vec<u8> {
    let (kind, level, fields) = (SiteKind::Event, Level::Info, "\na\nb\n");
    let site = SiteSource { kind, level, line: 1, target: "", file: "", name: "", format, fields };
    let mut buffer = vec![0; format.len() + 64];
    let start = site.write(1, "", &|_| {}, &mut [0; _], &mut buffer).unwrap_or(&[0; 4]);
    let len = (start.len() - 4 + types.len()) as u32;
    [&len.to_le_bytes(), &start[4..], types].concat()
}
