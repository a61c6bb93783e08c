(* The door's answers, and their order, as a C kernel sees them. *)

module Nx = Nx_array
open C_kernels

let iota = Sample.iota Float32

(* The answer must be the same from both entries, and past one run of operands.
   A refusal must run nothing, write nothing and leave no claim. *)
let gives expected operands =
  let state operand =
    let buffer = buffer operand in
    let bytes = try Nx.Buffer.to_string buffer with Nx.Refused _ -> "" in
    (Probe.claims buffer, if expected = Nx.Done then "" else bytes)
  in
  let through entry operands =
    let before = List.map state operands and ran = ref false in
    answer ~expected (entry (Array.of_list operands) (fun () -> ran := true));
    Check.that "it runs only if admitted" (!ran = (expected = Done));
    Check.that "claims and bytes are as before"
      (List.map state operands = before)
  in
  let others = List.init 20 (fun _ -> writing (iota [| 2 |])) in
  through read operands;
  through read_each operands;
  through read_each (others @ operands);
  through read_each (operands @ others)

(* Each fault: its pass, its answer, and operands that have it. *)
let faults : (int * Nx.answer * ((operand list -> unit) -> unit)) list =
  let fresh () = iota [| 4 |] in
  [
    (1, Wrong_dtype, fun f -> f [ { (reading (fresh ())) with dtype = 0 } ]);
    ( 2,
      Dead_buffer,
      fun f ->
        let a = fresh () in
        Nx.Buffer.free a.buffer;
        f [ reading a ] );
    ( 2,
      Held_exclusive,
      fun f ->
        let a = fresh () in
        Option.get (Nx.Claim.exclusive a.buffer (fun _ -> f [ reading a ])) );
    ( 2,
      Read_only,
      fun f ->
        let a = fresh () in
        f [ writing (Nx.v Float32 a.layout (Nx.Buffer.read_only a.buffer)) ] );
    ( 3,
      Repeated_elements,
      fun f -> f [ writing (Nx.broadcast [| 2; 4 |] (fresh ())) ] );
    ( 3,
      Off_host,
      fun f ->
        System.with_file (String.make 16 'x') @@ fun path ->
        f
          [
            reading (Nx.v Float32 (fresh ()).layout (Nx.Buffer.open_file path));
          ]
    );
    ( 4,
      Overlapping,
      fun f ->
        let a = fresh () in
        f [ writing a; reading (Nx.slice ~axis:0 ~step:(-1) a) ] );
  ]

let () =
  Check.test "each fault alone, among good operands" @@ fun () ->
  faults
  |> List.iter @@ fun (_, expected, with_fault) ->
     with_fault @@ fun bad ->
     gives expected ((writing (iota [| 3 |]) :: bad) @ [ reading (iota [||]) ])

let () =
  Check.test "of two faults, the earlier pass, then the earlier operand"
  @@ fun () ->
  faults
  |> List.iter @@ fun (pass, first, with_first) ->
     faults
     |> List.iter @@ fun (other_pass, second, with_second) ->
        with_first @@ fun a ->
        with_second @@ fun b ->
        gives (if pass <= other_pass then first else second) (a @ b)

let () =
  Check.test "of several faults in one operand, the first" @@ fun () ->
  System.with_file "abcd" @@ fun path ->
  let repeated = Nx.Layout.v ~strides:[| 0 |] [| 2 |] in
  let on buffer = writing (Nx.v Float32 repeated buffer) in
  let file = Nx.Buffer.open_file ~access:Read_write path in
  gives Repeated_elements [ on file ];
  gives Read_only [ on (Nx.Buffer.read_only file) ];
  let host = Nx.Buffer.create 4 in
  let operand = on (Nx.Buffer.read_only host) in
  Option.get
    (Nx.Claim.exclusive host (fun _ -> gives Held_exclusive [ operand ]));
  Nx.Buffer.free host;
  gives Dead_buffer [ operand ];
  gives Wrong_dtype [ { operand with dtype = 99 } ]

let () =
  Check.test "the kernel's own answers" @@ fun () ->
  let adds expected z x =
    let before = Nx.copy z in
    answer ~expected (add z x x);
    Check.that "nothing is written" (Nx.equal before z);
    List.iter Check.unclaimed [ z; x ]
  in
  let shape = [| 2; 2; 2; 2 |] in
  adds Declined (iota shape) (Nx.transpose (iota shape));
  adds Shape_mismatch (iota [| 2; 3 |]) (iota [| 3; 2 |]);
  let x = Nx.slice ~axis:1 ~start:1 ~stop:3 (iota [| 3; 4 |]) in
  let z = Nx.create Float32 [| 3; 2 |] in
  answer ~expected:Done (add z x x);
  Check.floats ~expected:[| 2.; 4.; 10.; 12.; 18.; 20. |] (Nx.to_array z);
  answer ~expected:Done (add z z x);
  Check.floats ~expected:[| 3.; 6.; 15.; 18.; 27.; 30. |] (Nx.to_array z)

let () =
  Check.test "counts of operands" @@ fun () ->
  let a = iota [| 1 |] in
  let copies n = Array.make n (reading a) and claims = ref 0 in
  gives Done [];
  answer ~expected:Done
    (read (copies 18) (fun () -> claims := Probe.claims a.buffer));
  Check.int ~expected:18 !claims;
  answer ~expected:Shape_mismatch (read (copies 19) ignore);
  Check.unclaimed a

let () =
  Check.test "the callback's refusal ranks with the first pass" @@ fun () ->
  let good = reading (iota [| 1 |]) and dead = reading (iota [| 1 |]) in
  let refusing = { good with dtype = -1 } and wrong = { good with dtype = 0 } in
  Nx.Buffer.free (buffer dead);
  let after_many rest =
    read_each (Array.append (Array.make 40 good) rest) ignore
  in
  answer ~expected:Declined (after_many [| dead; refusing; wrong |]);
  answer ~expected:Wrong_dtype (after_many [| dead; wrong; refusing |]);
  Check.int ~expected:0 (Probe.claims (buffer good))

let () =
  Check.test "an array and its transpose" @@ fun () ->
  [ 3; 128 ]
  |> List.iter @@ fun n ->
     let a = iota [| n; n |] in
     answer ~expected:Overlapping (add a a (Nx.transpose a));
     Check.that "unchanged" (Nx.equal a (iota [| n; n |]))

let () =
  Check.test "overlap is about the bytes that are reached" @@ fun () ->
  let a = iota [| 3; 7 |] in
  let columns = Nx.slice ~axis:1 in
  let even = columns ~step:2 a in
  gives Done [ writing even; reading (columns ~start:1 ~step:2 a) ];
  gives Done [ writing (columns ~stop:3 a); writing (columns ~start:3 a) ];
  gives Overlapping [ writing even; reading (columns ~step:3 a) ];
  gives Done
    [ reading even; reading a; reading (Nx.broadcast [| 2; 3; 7 |] a) ];
  gives Done [ reading a; writing a; reading a ];
  gives Overlapping [ writing a; writing a ];
  gives Done [ writing a; reading (Nx.bitcast Int32 a) ];
  gives Overlapping [ writing a; reading (Nx.reshape [| 21 |] a) ];
  gives Overlapping
    [ writing a; reading (Nx.index ~axis:0 0 (Nx.index ~axis:0 0 a)) ];
  let z = Nx.zeros Complex64 [| 4 |] in
  gives Overlapping
    [ writing z; reading (Nx.index ~axis:1 1 (Nx.bitcast Float32 z)) ];
  let nibbles = Nx.zeros Int4 [| 8 |] in
  let split at =
    [
      writing (Nx.slice ~axis:0 ~stop:at nibbles);
      reading (Nx.slice ~axis:0 ~start:at nibbles);
    ]
  in
  gives Done (split 4);
  gives Overlapping (split 3)

let () =
  Check.test "a few hundred interleaved columns" @@ fun () ->
  let a = Nx.zeros Int8 [| 50; 400 |] in
  let columns = Array.init 400 (fun j -> writing (Nx.index ~axis:1 j a)) in
  answer ~expected:Done (read_each columns ignore);
  Check.ints ~expected:(Array.make 400 (-1))
    (Nx.to_array (Nx.index ~axis:0 0 a))

let () =
  Check.test "overlap is found across two memories" @@ fun () ->
  let b = Bigarray.(Genarray.create float32 c_layout [| 8 |]) in
  let part first = Nx.of_bigarray (Bigarray.Genarray.sub_left b first 4) in
  gives Overlapping [ writing (part 0); reading (part 1) ];
  gives Done [ writing (part 0); reading (part 4) ];
  gives Done [ writing (part 2); reading (part 2) ]

(* An operand somewhere in [memory], with its shape and the bytes it reaches. *)
let placed random memory =
  let shape = Sample.shape ~axes:2 ~longest:3 random in
  let layout = Sample.distinct random shape in
  let first = Random.State.int random 3900 in
  let a = Nx.v Uint8 layout (Nx.Buffer.view memory ~first ~length:196) in
  ( (if Random.State.int random 4 > 0 then writing a else reading a),
    (shape, Array.map (( + ) first) (Sample.positions layout)) )

let clash (a, here) (b, there) =
  a != b && a.written
  && (b.written || here <> there)
  && Array.exists (fun byte -> Array.mem byte (snd there)) (snd here)

let () =
  Check.test "random operands of one buffer, against brute force" @@ fun () ->
  let memory = Nx.Buffer.create 4096 and admitted = ref 0 in
  Sample.repeat 1500 (fun random ->
      let count = 2 + Random.State.int random 50 in
      let all = Array.init count (fun _ -> placed random memory) in
      let overlap = Array.exists (fun a -> Array.exists (clash a) all) all in
      if not overlap then incr admitted;
      answer
        ~expected:(if overlap then Overlapping else Done)
        (read_each (Array.map fst all) ignore));
  Check.that "both answers are common" (!admitted > 300 && !admitted < 1200)

let () =
  Check.test "operands with no element" @@ fun () ->
  [ [| 3; 0 |]; [| 0; 3 |] ]
  |> List.iter @@ fun shape ->
     let a = iota shape in
     answer ~expected:Done (add a a a);
     System.with_file "" @@ fun path ->
     let off_host = Nx.v Float32 a.layout (Nx.Buffer.open_file path) in
     gives Done [ writing a; writing a; reading off_host ]

let () =
  Check.test "descriptors" @@ fun () ->
  let whole = Nx.zeros Int16 [| 3; 4 |] in
  let base = Nativeint.to_int (Nx.Buffer.address whole.buffer) in
  let a = Nx.slice ~axis:1 ~step:(-2) whole in
  Check.ints
    ~expected:[| 11; 16; 2; 3; 0; base; 3; 2; 4; -2 |]
    (describe [| reading a |]);
  Check.ints
    ~expected:[| 11; 16; 3; 0; 1; base; 3; 4; 4; 1 |]
    (describe [| writing whole; reading whole |]);
  Check.ints
    ~expected:[| 11; 16; 7; 0; 0; 0; 0; 4; 0; 0 |]
    (describe [| reading (Nx.slice ~axis:0 ~stop:0 whole) |]);
  Nx.Buffer.free whole.buffer;
  Check.ints ~expected:[| 11; 3; 3; 2; 4; -2 |] (peek a);
  Check.int ~expected:66 (Array.length (peek (iota (Array.make 32 1))))

let () =
  Check.test "a value that is no array" @@ fun () ->
  let a = iota [| 2 |] in
  Check.invalid ~saying:[ "operand 1"; "Nx_array.t" ] (fun () ->
      read [| writing a; { (reading a) with array = Obj.magic 7 } |] ignore);
  Check.unclaimed a

let () = Check.run ()
