open Nx_array_kernel

let scale = map "scale" (value "k" f32 @-> element "x" f32 @-> nil) ( *. )
let share = map "share" (element "x" f32 @-> nil) (fun x -> x /. Along.sum x)

let gather =
  kernel "gather" (output "y" f32 @-> input "x" f32 @-> input "at" i32 @-> nil)
  @@ fun y x at -> y.%(global_id X) <- x.%(at.%(global_id X))

let shift =
  let open Shaped in
  let n = extent "n" in
  kernel "shift" (output "y" f32 [ n ] @-> input "x" f32 [ n ] @-> nil)
  @@ fun y x ->
  let* here = x.%{global_id X} in
  when_ (here > float 0. && grid_size X > int 0)
    (y.%{global_id X + int 1} <- here)
