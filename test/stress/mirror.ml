(* Matrices of small integers, each with a model of what it should hold. *)

module Nx = Nx_array

type 's memory = {
  whole : (int, 's) Nx.t;
  mutable values : int array;
  mutable is_dead : bool;
  (* A Bigarray holds a claim until it is collected. *)
  mutable was_exported : bool;
}

type 's t = {
  array : (int, 's) Nx.t;
  memory : 's memory;
  rows : int;
  columns : int;
  (* Of each element in [memory.values], in C order. *)
  positions : int array;
  is_writable : bool;
}

let fresh array values =
  let memory =
    { whole = array; values; is_dead = false; was_exported = false }
  in
  let shape = Nx.shape array and positions = Array.mapi (fun i _ -> i) values in
  let rows = shape.(0) and columns = shape.(1) in
  { array; memory; rows; columns; positions; is_writable = true }

let shape m = [| m.rows; m.columns |]
let values m = Array.map (Array.get m.memory.values) m.positions

(* The memory's values once [m] holds [values]. *)
let after m values =
  let all = Array.copy m.memory.values in
  Array.iteri (fun i position -> all.(position) <- values.(i)) m.positions;
  all

let repeats m =
  let positions = Array.to_list m.positions in
  List.compare_lengths (List.sort_uniq Int.compare positions) positions < 0

let shares_a_byte a b =
  let byte position = position * Nx.Dtype.bits (Nx.dtype a.array) / 8 in
  let is_in_b p = Array.exists (fun q -> byte p = byte q) b.positions in
  a.memory == b.memory && Array.exists is_in_b a.positions

let viewed m array rows columns source =
  let position k =
    let i, j = source (k / columns) (k mod columns) in
    m.positions.((i * m.columns) + j)
  in
  let positions = Array.init (rows * columns) position in
  { m with array; rows; columns; positions }

let transpose m =
  viewed m (Nx.transpose m.array) m.columns m.rows (fun i j -> (j, i))

let reverse m =
  viewed m (Nx.slice ~axis:0 ~step:(-1) m.array) m.rows m.columns (fun i j ->
      (m.rows - 1 - i, j))

let columns ~start ~step m =
  viewed m
    (Nx.slice ~axis:1 ~start ~step m.array)
    m.rows
    ((m.columns - start + step - 1) / step)
    (fun i j -> (i, start + (j * step)))

let repeat_row row m =
  viewed m
    (Nx.broadcast (shape m) (Nx.index ~axis:0 row m.array))
    m.rows m.columns
    (fun _ j -> (row, j))

let read_only m =
  let { Nx.dtype; layout; buffer } = m.array in
  let array = Nx.v dtype layout (Nx.Buffer.read_only buffer) in
  { m with array; is_writable = false }

let corner rows columns m =
  let array =
    Nx.slice ~axis:0 ~stop:rows (Nx.slice ~axis:1 ~stop:columns m.array)
  in
  viewed m array rows columns (fun i j -> (i, j))
