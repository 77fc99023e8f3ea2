use std::fmt;

#[derive(ringtape::Record)]
struct Price(u32);

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.0)
    }
}

#[derive(ringtape::Record)]
struct Order(#[record(debug)] fmt::Error);

fn main() {
    ringtape::strict::info!("{} {}", 1, fmt::Error);
    ringtape::strict::info!(price = %Price(3));
    ringtape::strict::info!("{:?}", Order(fmt::Error));
    let _span = ringtape::strict::span!("name", id = ringtape::display(1));
}
