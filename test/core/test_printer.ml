(* Printing arrays. *)

module Nx = Nx_array

let prints expected a = Check.string ~expected (Format.asprintf "%a" Nx.pp a)

let () =
  Check.test "pp" @@ fun () ->
  prints "int8 [2; 2]\n[[  1; -20];\n [100;   4]]"
    (Nx.of_array Int8 [| 2; 2 |] [| 1; -20; 100; 4 |]);
  prints "float32 []\n1.5" (Nx.full Float32 [||] 1.5);
  prints "bit [3; 0]\n[]" (Nx.zeros Bit [| 3; 0 |]);
  prints "uint8 [99]\n[ 0;  1;  2;  3; ...; 95; 96; 97; 98]"
    (Sample.iota Uint8 [| 99 |]);
  let vast = Nx.broadcast (Array.make 32 3) (Nx.zeros Bit [||]) in
  Check.that "bounded"
    (String.length (Format.asprintf "%a" Nx.pp vast) < 1_000_000)

let () =
  Check.test "pp names a state instead of raising" @@ fun () ->
  let a = Nx.zeros Int8 [| 2 |] in
  Option.get
    (Nx.Claim.exclusive a.buffer
       (fun _ -> prints "int8 [2] (held exclusively)" a));
  Nx.Work.fail (Nx.Work.start ~written:[ Any a ] ~read:[]) "fire";
  let text = Format.asprintf "%a" Nx.pp a in
  Check.that text (Check.contains text "lost" && Check.contains text "fire");
  Nx.Buffer.free a.buffer;
  prints "int8 [2] (dead: freed)" a;
  System.with_file "ab" @@ fun path ->
  prints
    ("int8 [2] (on file:" ^ path ^ ")")
    (Nx.v Int8 a.layout (Nx.Buffer.open_file path))

let () = Check.run ()
