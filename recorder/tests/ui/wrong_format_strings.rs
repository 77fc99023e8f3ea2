fn main() {
    let text = "{}";
    ringtape::info!(text, 1);
    ringtape::info!("{} {}", 1);
    ringtape::info!("{}", 1, 2);
    ringtape::info!("{", 1);
    ringtape::info!("{:z}", 1);
    ringtape::info!("{a} {}", a = 1, 2);
    ringtape::info!("{a}", a = 1, a = 2);
    ringtape::info!("{missing}");
    ringtape::info!(taget: "net", "typo");
    ringtape::event!("no level");
    ringtape::info!();
    ringtape::info!(text.len());
    ringtape::info!(id = 1; text);
    ringtape::info!((text) = 1; "a name from a variable");
    ringtape::info!(a = 1, id:hex = 1; "no such capture");
    ringtape::info!(concat!("{}", "{}"), 1);
}
