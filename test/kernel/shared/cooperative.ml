let transpose =
  let open Nx_array_kernel in
  kernel "transpose"
    (output "out" f32 @-> input "a" f32 @-> value "rows" i32
   @-> value "columns" i32 @-> nil)
  @@ fun out a rows columns ->
  let side = int 8 and pitch = int 9 and x = local_id X and y = local_id Y in
  let* row = (group_id X * side) + y in
  let* column = (group_id Y * side) + x in
  threadgroup_array "tile" f32 72 @@ fun tile ->
  seq
    [
      when_
        (global_id Y < rows && global_id X < columns)
        (tile.%((y * pitch) + x) <- a.%((global_id Y * columns) + global_id X));
      barrier;
      when_
        (row < columns && column < rows)
        (out.%((row * rows) + column) <- tile.%((x * pitch) + y));
    ]
