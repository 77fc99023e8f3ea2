#[derive(ringtape::Record)]
struct Typo(#[record(skipp)] u8);

#[derive(ringtape::Record)]
union Either {
    byte: u8,
}

#[ringtape::timed]
const fn constant() {}

fn main() {
    constant();
}
