use steadline::{Pipeline, join};

struct Team(u32);

#[join]
fn place(player: &u32, team: &Team) -> u32 {
    player + team.0
}

fn main() {
    let teams = vec![Team(1)];
    _ = Pipeline::iter([1_u32]).join(teams, |it| *it, |it| it.0, place());
}
