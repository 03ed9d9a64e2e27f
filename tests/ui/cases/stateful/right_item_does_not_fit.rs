use steadline::{Pipeline, join};

struct Team(u32);

#[join]
fn place(player: &u32, team: &Option<Team>) -> u32 {
    team.as_ref().map_or(*player, |it| it.0)
}

fn main() {
    let teams = Pipeline::iter([Team(1)]);
    _ = Pipeline::iter([1_u32]).join(teams, |it| *it, |it| it.0, place());
}
