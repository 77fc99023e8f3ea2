#[derive(ringtape::Record)]
struct Price(u32);

impl std::fmt::Display for Price {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "${}", self.0)
    }
}

fn main() {
    ringtape::info!("{}", Price(3));
}
