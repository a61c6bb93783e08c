module Nx = Nx_array

let () =
  let x = Nx.of_array Float32 [| 2; 2 |] [| 1.; 2.; 3.; 4. |] in
  let z = Nx.create Float32 [| 2; 2 |] in
  Starter.axpy ~out:z (-1.) x (Nx.transpose x);
  assert (Nx.to_array z = [| 0.; 1.; -1.; 0. |]);
  Starter.relu ~out:z z;
  assert (Nx.to_array z = [| 0.; 1.; 0.; 0. |]);
  match Starter.relu ~out:x (Nx.transpose x) with
  | () -> assert false
  | exception Nx.Refused { answer = Overlapping; _ } ->
      print_endline "Both kernels work."
