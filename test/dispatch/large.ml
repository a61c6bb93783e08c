(* Usage: large GIGABYTES. Streams a float32 file of that size into a float16
   one, checks the result, and checks the peak memory. Linux only. *)

module Nx = Nx_array

let () =
  Check.with_folder @@ fun folder ->
  let gigabytes = int_of_string Sys.argv.(1) in
  let shape = [| gigabytes * 250_000; 1000 |] in
  let at_rest = System.peak_mib () in
  let input = Filename.concat folder "in.npy" in
  let output = Filename.concat folder "out.npy" in
  let label row = float (row mod 2039) in
  let opened dtype path = Nx.expect dtype (Nx.Npy.load ~mode:Open path) in
  Nx.Npy.write input Float32 shape (fun a ->
      Nx.Stream.update a (fun ~first chunk ->
          for i = 0 to (Nx.shape chunk).(0) - 1 do
            Nx.Ops.fill (Nx.index ~axis:0 i chunk) (label (first + i))
          done));
  Nx.Npy.write output Float16 shape (fun dst ->
      Nx.Stream.map ~src:(opened Float32 input) ~dst (fun ~first:_ ~src ~dst ->
          ignore (Nx.Ops.cast ~out:dst Float16 src)));
  let checked = ref 0 in
  Nx.Stream.iter (opened Float16 output) (fun ~first chunk ->
      let rows = (Nx.shape chunk).(0) in
      let expected = Array.init rows (fun i -> label (first + i)) in
      Check.floats ~expected (Nx.to_array (Nx.Ops.min ~axes:[ 1 ] chunk));
      Check.floats ~expected (Nx.to_array (Nx.Ops.max ~axes:[ 1 ] chunk));
      checked := !checked + rows);
  Check.int ~expected:shape.(0) !checked;
  Printf.printf "%d GB: peak %.1f MiB, of which %.1f before the passes\n"
    gigabytes (System.peak_mib ()) at_rest;
  (* Three chunks of 4 MiB and three of 2 MiB, and then a constant. *)
  Check.that "bounded memory" (System.peak_mib () -. at_rest < 18. +. 24.)
